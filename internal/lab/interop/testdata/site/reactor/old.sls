echo:
  cmd.test.arg_clean:
    - tgt: 'os:*'
    - tgt_type: grain
    - arg: [1, k=v]
    - kwarg: {more: [yes]}
flat:
  runner.notes.add:
    - a: 10
    - b: 20
listed:
  runner.notes.add:
    - arg: [100]
    - kwarg: {b: 200}
