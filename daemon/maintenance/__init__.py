"""Backup, restore, erase and forget, for a running station and a stopped one."""
