"""The one process that binds: it queues frames for workers, names their faces, journals results and answers requests.

It runs on one thread, and `server` is its loop. A frame comes in through `gateway`, waits in `queues`, goes to one of
the `workers`, gets its result in `results` with the help of `recognition`, and is written by `commit`.
"""
