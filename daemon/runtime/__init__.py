"""What every long-running process needs: logging, signals, systemd's notifications and supervision."""
