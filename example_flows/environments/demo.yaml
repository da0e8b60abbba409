# baseUrl and wsUrl come from the klaus_vars fixture in conftest.py, which starts the shop.
email: customer@example.test
password: "{{env.SHOP_PASSWORD}}"
