"""Publishing each frame under the topic `frame/SOURCE/`, for programs that look at the frames themselves."""

import zmq

from nasion.daemon.protocol.wire import Buffer

# A listener that does not keep up misses frames. These two bound the memory that it can hold in the bus.
QUEUED_FRAMES = 8
LARGEST_FRAME_BYTES = 64 << 20


class FrameTopic:
    """One XPUB socket, which tells the bus what is subscribed to, so that nothing is sent while nobody listens."""

    def __init__(self, context: "zmq.Context[zmq.Socket[bytes]]") -> None:
        self.socket = context.socket(zmq.XPUB)
        self.socket.sndhwm = QUEUED_FRAMES
        self.socket.maxmsgsize = 4096
        self.socket.linger = 0
        self._prefixes: set[bytes] = set()

    def read_subscription(self) -> None:
        """ZeroMQ reports the first listener to a prefix with a byte 1 before it, and the last to leave with a 0."""
        message = self.socket.recv()
        if message[:1] == b"\1":
            self._prefixes.add(message[1:])
        elif message[:1] == b"\0":
            self._prefixes.discard(message[1:])

    def publish(self, source_id: str, message: Buffer) -> None:
        if self._prefixes and len(message) <= LARGEST_FRAME_BYTES:
            topic = f"frame/{source_id}/".encode()
            if any(topic[:length] in self._prefixes for length in range(len(topic) + 1)):
                self.socket.send_multipart([topic, message], copy=False)
