# From the repository's root:  docker build -f build/Dockerfile --target trtllm|vllm|cpu -t triton-rag .
# The release of each base image. NVIDIA does not build the one with TensorRT-LLM for every release.
ARG TRITON=26.07
ARG TRITON_TRTLLM=26.07

FROM nvcr.io/nvidia/tritonserver:${TRITON}-py3 AS with-uv
# NVIDIA points this at DALI's packages, which would shadow the versions that we pin.
ENV PYTHONPATH=""
RUN python3 -m pip install --no-cache-dir uv==0.13.15
COPY . /opt/triton-rag
WORKDIR /opt/triton-rag
# Triton's stub embeds the image's Python, so the environments must be made from that one.
ENV UV_PYTHON_PREFERENCE=only-system UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1 PATH=/opt/triton-rag/.venv/bin:$PATH

FROM with-uv AS cpu
# The image has a current Triton, so the wheel with the old one goes.
RUN scripts/install cpu && uv pip uninstall --python .venv nvidia-pytriton && build/prepare-image
USER 10001:10001
ENV HOME=/data TRITON_RAG_HOME=/data/home TRITON_RAG_CACHE=/data/cache
WORKDIR /data
VOLUME /data
EXPOSE 8000 8001 8002 8080
HEALTHCHECK --start-period=15m --timeout=10s CMD ["/opt/triton-rag/build/probe", "8000"]
ENTRYPOINT ["/opt/triton-rag/build/entrypoint", "/opt/nvidia/nvidia_entrypoint.sh"]
CMD ["serve", "--pipeline", "cpu"]

FROM with-uv AS vllm
RUN scripts/install gpu-vllm && uv pip uninstall --python .venv nvidia-pytriton && build/prepare-image
USER 10001:10001
ENV HOME=/data TRITON_RAG_HOME=/data/home TRITON_RAG_CACHE=/data/cache
WORKDIR /data
VOLUME /data
EXPOSE 8000 8001 8002 8080
HEALTHCHECK --start-period=30m --timeout=10s CMD ["/opt/triton-rag/build/probe", "8000"]
ENTRYPOINT ["/opt/triton-rag/build/entrypoint", "/opt/nvidia/nvidia_entrypoint.sh"]
CMD ["serve", "--pipeline", "gpu-vllm"]

# The default. We go into the image's own environment, beside TensorRT-LLM and under its pins.
FROM nvcr.io/nvidia/tritonserver:${TRITON_TRTLLM}-trtllm-python-py3 AS trtllm
ENV PYTHONPATH=""
COPY . /opt/triton-rag
WORKDIR /opt/triton-rag
# NVIDIA's own build of torch is on no index, and must not be replaced by one that is.
RUN python3 -m pip list --format=freeze | grep -iE '^(torch|torchvision|tensorrt|tensorrt.llm)==' >/tmp/built-in.txt \
    && python3 -m pip install --no-cache-dir --constraint /tmp/built-in.txt --constraint build/trtllm-pins.txt \
        --editable '.[server,s3]' --requirement build/trtllm-extras.txt \
    && build/prepare-image
USER 10001:10001
ENV HOME=/data TRITON_RAG_HOME=/data/home TRITON_RAG_CACHE=/data/cache
WORKDIR /data
VOLUME /data
EXPOSE 8000 8001 8002 8080
HEALTHCHECK --start-period=60m --timeout=10s CMD ["/opt/triton-rag/build/probe", "8000"]
ENTRYPOINT ["/opt/triton-rag/build/entrypoint", "/opt/nvidia/nvidia_entrypoint.sh"]
CMD ["serve", "--pipeline", "gpu-trtllm"]
