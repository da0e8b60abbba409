run: {env: local}
secrets: [token]
history: {maxBodyBytes: 2000}
