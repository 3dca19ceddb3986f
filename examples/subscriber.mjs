// Prints a station's events as lines of JSON, and misses none while the station restarts. See docs/protocol.md.
// Usage: node subscriber.mjs STATE [AFTER]
import { connect } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

// The flags of a frame in ZMTP, which is ZeroMQ's wire protocol. Speaking it directly needs no package.
const LONG = 0x02;
const COMMAND = 0x04;
const WAIT_S = 10;

function frame(body, flags = 0) {
  const head = Buffer.alloc(9, flags | LONG);
  head.writeBigUInt64BE(BigInt(body.length), 1);
  return Buffer.concat([head, body]);
}

/** Greets the bus as a DEALER, and yields the frames that it sends. */
async function* frames(socket) {
  socket.write(Buffer.from("\xff\0\0\0\0\0\0\0\0\x7f\x03\0NULL".padEnd(64, "\0"), "latin1"));
  socket.write(frame(Buffer.from("\x05READY\x0bSocket-Type\0\0\0\x06DEALER"), COMMAND));
  let received = Buffer.alloc(0);
  // The first frame follows the bus's own greeting.
  let start = 64;
  for await (const chunk of socket) {
    received = Buffer.concat([received, chunk]);
    while (received.length >= start + 2) {
      const flags = received[start];
      const body = start + (flags & LONG ? 9 : 2);
      if (received.length < body) break;
      const end = body + (flags & LONG ? Number(received.readBigUInt64BE(start + 1)) : received[start + 1]);
      if (received.length < end) break;
      yield { flags, body: received.subarray(body, end) };
      received = received.subarray(end);
      start = 0;
    }
  }
}

const [state, since] = process.argv.slice(2);
if (!state) {
  console.error("Usage: node subscriber.mjs STATE [AFTER]");
  process.exit(2);
}
const print = (event) => console.log(JSON.stringify(event));
let after = since === undefined ? null : Number(since);
let journalId = null;
let ref = 0;

/** Prints a page's events, after a gap if some can no longer be had, and moves `after` past them. */
function printPage(page) {
  const replaced = (journalId ?? page.journal_id) !== page.journal_id || page.head < after;
  journalId = page.journal_id;
  if (replaced) {
    print({ type: "gap", reason: "replaced" });
    after = page.oldest - 1;
    return;
  }
  if (after !== null && after + 1 < page.oldest)
    print({ type: "gap", reason: "expired", first: after + 1, last: page.oldest - 1 });
  page.events.forEach(print);
  after = Math.max(page.cursor, page.oldest - 1);
}

/** Reads until the connection drops or falls silent. */
async function follow() {
  const socket = connect(join(state, "sockets", "subscriber"));
  socket.setTimeout((WAIT_S + 5) * 1000, () => socket.destroy(new Error("the station does not answer")));
  const read = (wait) =>
    socket.write(frame(Buffer.from(JSON.stringify({ type: "read", ref: ++ref, after, limit: 100, wait }))));
  let greeted = false;
  for await (const { flags, body } of frames(socket)) {
    if (flags & COMMAND) {
      if (!greeted) read(0);
      greeted = true;
      continue;
    }
    const reply = JSON.parse(body);
    if (reply.ref !== ref) continue;
    if (reply.type === "failure") throw new Error(reply.error);
    printPage(reply);
    read(WAIT_S);
  }
}

for (let lastError = ""; ; await sleep(250)) {
  await follow().catch(({ message }) => {
    if (message !== lastError) console.error(`${message}; trying again`);
    lastError = message;
  });
}
