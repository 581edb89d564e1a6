"""What lies between a step's matmuls: each as plain MLX operations, and as one GPU kernel.

The plain function is the definition. CPUs and training use it, and `checks` compares the kernel
with it before the kernel is used. The kernels' bodies are in `source/`.
"""

import hibiki_infer.backend  # noqa: F401
