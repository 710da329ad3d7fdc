shell:
  local.test.echo:
    - tgt: '*'
    - arg: [{{ salt['cmd.run']('echo from a shell') }} on {{ grains['kernel'] }}]
