"""The one process that binds: it queues frames for workers, names their faces, journals results and answers requests.

It runs on one thread. `server` is its loop, and each other module holds one of its concerns.
"""
