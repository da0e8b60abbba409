user: ada
