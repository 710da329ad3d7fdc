{% from 'react/names.jinja' import greeting %}
greet:
  local.test.arg_clean:
    - tgt: {{ data['id'] }}
    - args:
        - text: {{ greeting }} {{ data.data.who | upper }}
        - tag: {{ tag }}
count:
  runner.notes.add:
    - args: [{a: {{ data.data.n }}}, {b: 2}]
