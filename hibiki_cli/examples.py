"""The examples in `--help`. Each command shows those that run it."""

FIRST_STEPS = [
    "hibiki translate talk.m4a --transcript",
    "hibiki serve --model digits",
    "hibiki submit talk.m4a",
]

EXAMPLES = [
    *FIRST_STEPS,
    "hibiki translate episodes/ -o english/ --subtitles srt",
    "hibiki translate talk.mp4 -o talk.en.mp4",
    "hibiki translate talk.m4a --start 1:30 --format mp3 --paragraphs",
    "hibiki live",
    "hibiki live talk.m4a --mute --url http://10.0.0.5:8000",
    "hibiki serve --quantization 8bit --data-dir /Volumes/Data/hibiki",
    "hibiki --env-file api.env api --host 0.0.0.0",
    "hibiki --env-file worker.env worker --max-rows 16",
    "hibiki submit episodes/ -o english/ --url http://10.0.0.5:8000",
    "hibiki jobs list --status failed --after 2027-01-05",
    "hibiki jobs get job_5f2c --wait",
    "hibiki jobs download job_5f2c -o english/ --format wav --format srt",
    "hibiki jobs cancel job_5f2c job_81ad",
    "hibiki jobs retry job_5f2c --json",
    "hibiki --env-file operator.env drain mini-3 --wait",
    "hibiki --env-file operator.env resume mini-3",
    "hibiki status --url http://10.0.0.5:8000",
    "hibiki --env-file worker.env doctor",
    "hibiki bench --rows 8 --rows 32",
    "hibiki convert my-tune.safetensors -o hibiki-it --languages it",
    "hibiki eval pairs.jsonl --model hibiki-it --min-chrf 40",
    "hibiki finetune pairs.jsonl -o my-tune --languages it",
    "hibiki distill recordings/ -o faster-head",
    "hibiki --env-file worker.env service install",
    "hibiki service status",
    "hibiki service uninstall",
]
