"""The most that a request may hold."""

MAX_REQUEST_BYTES = 32 * 1024 * 1024
MAX_OBJECT_BYTES = 1024 * 1024  # a body that is neither a notification, an event nor a batch
MAX_CALL_BYTES = 4 * 1024 * 1024  # on the routes that send nothing; a batch of recipients is one script
MAX_PARAMETER_BYTES = 256 * 1024
MAX_PARAMETER_DEPTH = 32
MAX_RECIPIENTS = 1000
MAX_TO_BYTES = 8 * 1024 * 1024
MAX_BATCH = 1000
MAX_ATTACHMENTS = 100
MAX_BATCH_RECIPIENTS = 20_000  # counting copies, and each template that an event triggers
MAX_TRIGGERED_BYTES = 2 * MAX_REQUEST_BYTES  # events' data, once for each template that takes it

MAX_HEADER_BYTES = 64 * 1024  # the request line included
MAX_HEADERS = 200
MAX_PIPELINED = 32

HEADER_SECONDS = 10
STALL_SECONDS = 20
IDLE_SECONDS = 75  # longer than a load balancer's minute, so that it closes first
SLOWEST_BYTES_A_SECOND = 500

# What one API process holds at once. A key may take two thirds of each room.
SMALL_BODY_BYTES = 512 * 1024
ROOM_FOR_SMALL_BODIES = 24 * 1024 * 1024
ROOM_FOR_LARGE_BODIES = 3 * MAX_REQUEST_BYTES
ROOM_FOR_SMALL_DECODINGS = 24 * 1024 * 1024  # what bodies grow by when they are decoded
ROOM_FOR_LARGE_DECODINGS = 3 * MAX_REQUEST_BYTES
ROOM_FOR_RECIPIENTS = 3 * MAX_BATCH_RECIPIENTS
ROOM_FOR_CALLS, CALLS_OF_A_KEY = 32, 8  # to the routes that send nothing
ROOM_WAIT_SECONDS = 8  # so that the refusal reaches a client that gives up after ten
LOBBY_BYTES = 32 * 1024 * 1024  # for all who have shown no key
KEYED_LOBBY_BYTES = 48 * 1024 * 1024  # for the connections of all who have
