keys:
  wheel.key.finger:
    - args: [{match: {{ data['id'] }}}]
    - order: first
