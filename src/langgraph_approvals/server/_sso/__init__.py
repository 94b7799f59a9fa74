"""Single sign-on. Only `provider` imports Authlib, and only `routes` imports that."""
