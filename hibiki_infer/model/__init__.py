"""The language model: a temporal transformer over frames, and a depformer over codebooks.

    tokens -> temporal -> hidden -> text_head -> sampler -> text token
                 |           '----> depformer (or parallel_head) -> sampler -> a code, 16 times
              kv_cache

`language_model` holds the whole. The stacks are all made of `layer`, which gets its tensors from
`weights` and its sizes from `config`.
"""

import hibiki_infer.backend  # noqa: F401
