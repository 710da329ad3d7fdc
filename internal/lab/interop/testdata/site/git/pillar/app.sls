app: {kernel: {{ grains['kernel'] }}, version: 1}
