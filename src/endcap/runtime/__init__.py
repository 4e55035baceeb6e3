"""What every service shares: settings, gRPC set-up, logs, metrics and jobs."""
