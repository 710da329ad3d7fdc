app:
  port: 443
