# baseUrl and wsUrl come from conftest.py, which starts the shop.
email: customer@example.test
password: "{{env.SHOP_PASSWORD}}"
