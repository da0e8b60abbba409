run:
  env: demo
