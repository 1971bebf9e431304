# Added to compose.yaml, this moves the server to NVIDIA GPUs. It needs the NVIDIA Container Toolkit.
# ENGINE is trtllm or vllm, and chooses both the image and the default pipeline.

x-gpu: &gpu
  build:
    target: ${ENGINE:-trtllm}
  # An engine that spans several cards also uses shared and locked memory.
  shm_size: 16g
  ulimits:
    memlock: -1
    stack: 67108864
  deploy:
    resources:
      reservations:
        devices:
          - {driver: nvidia, count: all, capabilities: [gpu]}

services:
  index:
    <<: *gpu
    command: [index, --pipeline, "/pipelines/${PIPELINE:-gpu-${ENGINE:-trtllm}}.toml", /documents]

  server:
    <<: *gpu
    command: [serve, --pipeline, "/pipelines/${PIPELINE:-gpu-${ENGINE:-trtllm}}.toml"]
