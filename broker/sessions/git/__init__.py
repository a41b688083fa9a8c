"""Git for a session's page: `access` decides how git runs, `queries` looks, and `actions` changes the repository."""
