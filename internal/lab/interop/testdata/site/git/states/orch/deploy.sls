states:
  salt.state:
    - tgt: '*'
    - sls: [web]
sum:
  salt.runner:
    - name: notes.add
    - a: {{ pillar.get('a', 0) }}
    - b: 1
    - require: [salt: states]
fetch:
  salt.runner:
    - name: fileserver.update
version:
  salt.runner:
    - name: notes.add
    - a: {{ pillar.app.version }}
