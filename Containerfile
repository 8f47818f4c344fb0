# A base image in which a CUDA program runs on the CPU with no settings. After scripts/package:
#   docker build --file Containerfile --tag softwarp packages
# BASE needs glibc 2.28 or later and libgcc_s.
ARG BASE=docker.io/library/debian:stable-slim
FROM ${BASE}

ARG MACHINE=x86_64
ADD softwarp-*-linux-$MACHINE.tar.gz /opt/
# The loader's cache serves programs that clear their environment. The preload wins over libraries that one bundles.
RUN echo /opt/softwarp/lib > /etc/ld.so.conf.d/00-softwarp.conf && ldconfig \
    && ln -s /opt/softwarp/bin/softwarp /opt/softwarp/bin/nvidia-smi /usr/local/bin/
USER 65534:65534
ENTRYPOINT ["/opt/softwarp/bin/softwarp", "run", "--"]
CMD ["nvidia-smi"]
