"""Who may use the dashboard: tokens, TLS, and the checks on host and origin."""
