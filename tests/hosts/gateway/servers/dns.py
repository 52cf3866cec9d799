"""A name server that logs what it is asked: dns.py ADDRESS. Most names resolve to that address."""

import socket
import struct
import sys

ADDRESS = sys.argv[1]
INSIDE = {
    "private.example.org": "10.78.1.2",
    "loopback.example.org": "127.0.0.1",
    "link.example.org": "169.254.78.2",
    "self.example.org": "192.0.2.1",
}
TYPE_A = b"\0\1"

server = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
server.bind((ADDRESS, 53))
while True:
    query, client = server.recvfrom(512)
    labels, end = [], 12
    while query[end]:
        labels.append(query[end + 1 : end + 1 + query[end]].decode())
        end += 1 + query[end]
    name = ".".join(labels)
    with open("/tmp/names.log", "a") as log:
        print(name, file=log)
    is_a = query[end + 1 : end + 3] == TYPE_A
    head = query[:2] + struct.pack(">5H", 0x8180, 1, is_a, 0, 0)
    record = struct.pack(">3HIH", 0xC00C, 1, 1, 0, 4) + socket.inet_aton(INSIDE.get(name, ADDRESS))
    server.sendto(head + query[12 : end + 5] + record * is_a, client)
