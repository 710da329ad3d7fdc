app:
  port: 8080
  debug: no
