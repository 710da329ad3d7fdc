served:
  local.test.echo:
    - tgt: [{{ data['id'] }}]
    - tgt_type: list
    - arg: [served]
