"""Runs as root on the benchmark's host. The owner goes direct and the agent through the gateway."""

import json
import os
import pwd
import socket
import subprocess
import time
from statistics import median

MODEL = ("127.0.0.1", 8080)
GATEWAY = ("127.0.0.1", 18400)
PROXIES = {"dev": "127.0.0.1:8888", "agent": "127.0.0.1:18401"}


def connect(user: str, address: tuple[str, int] = MODEL) -> socket.socket:
    os.seteuid(pwd.getpwnam(user).pw_uid)
    connection = socket.create_connection(address)
    os.seteuid(0)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def request(path: str, kilobytes: int) -> bytes:
    """A conversation about source code, in messages of 1 kB."""
    text = 'fn main() {\n    println!("a line of ordinary length, {}", 1 + 1);\n}\n' * 13
    messages = [{"role": "user", "content": [{"type": "text", "text": text}]}] * kilobytes
    body = json.dumps({"model": "small", "messages": messages})
    head = f"POST {path} HTTP/1.1\r\nHost: model\r\nContent-Length: {len(body)}\r\n"
    return f"{head}\r\n{body}".encode()


def ask(connection: socket.socket, message: bytes, until: bytes) -> None:
    connection.sendall(message)
    answer = b""
    while until not in answer:
        answer += connection.recv(65536)
        assert answer.startswith(b"HTTP/1.1 200"), answer


def request_time(kilobytes: int, reconnect: bool) -> None:
    message = request("/v1/chat/completions", kilobytes)
    connections = {user: connect(user) for user in PROXIES}
    times: dict[str, list[float]] = {user: [] for user in PROXIES}
    for _ in range(500):
        for user, kept in connections.items():
            start = time.perf_counter()
            ask(connect(user) if reconnect else kept, message, b"\r\n0\r\n\r\n")
            times[user].append((time.perf_counter() - start) * 1000)
    direct, through = median(times["dev"]), median(times["agent"])
    label = f"{kilobytes} kB" + (", new connection" if reconnect else "")
    print(f"{label:28}{direct:10.3f}{through:10.3f}{through - direct:10.3f}")


def first_token_time() -> None:
    """The server then sleeps for a minute, so any buffering would show."""
    def once(user: str) -> float:
        start = time.perf_counter()
        ask(connect(user), request("/v1/responses", 1), b"data: first")
        return (time.perf_counter() - start) * 1000

    direct, through = (median(once(user) for _ in range(100)) for user in PROXIES)
    print(f"{'first token of a stream':28}{direct:10.3f}{through:10.3f}{through - direct:10.3f}")


def download_speed(label: str, url: str, rounds: int) -> None:
    def once(user: str, proxy: str) -> float:
        curl = ["curl", "-fsS", "--cacert", "cert.pem", "-x", proxy, url]
        report = ["-o", "/dev/null", "-w", "%{speed_download}"]
        return float(subprocess.check_output(curl + report, user=user)) / 1e6

    ways = [("dev", ""), *PROXIES.items()]
    speeds = [[once(*way) for way in ways] for _ in range(rounds)]
    direct, peer, ours = map(median, zip(*speeds))
    print(f"{label:28}{direct:10.0f}{peer:10.0f}{ours:10.0f}{ours / peer:9.1f}x")


def memory_under_streams(label: str, kilobytes: int) -> None:
    subprocess.run(["systemctl", "restart", "provision-gateway.service"], check=True)
    streams = [connect("agent", GATEWAY) for _ in range(500)]
    message = request("/v1/responses", kilobytes)
    for stream in streams:
        ask(stream, message, b"data: first")
    show = ["systemctl", "show", "-P", "MainPID", "provision-gateway.service"]
    with open(f"/proc/{int(subprocess.check_output(show))}/status") as status:
        peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    print(f"{f'{label}, {kilobytes} kB each':28}{peak * 1024 / 1e6:10.1f}")


print(f"{'request (median, ms)':28}{'direct':>10}{'gateway':>10}{'added':>10}")
for size, fresh in [(1, False), (48, False), (48, True), (400, False)]:
    request_time(size, fresh)
first_token_time()

print(f"\n{'download (median, MB/s)':28}{'direct':>10}{'tinyproxy':>10}{'gateway':>10}{'ratio':>10}")
for file, repeats in [("small", 41), ("large", 5)]:
    megabytes = os.path.getsize(f"/dev/shm/{file}") >> 20
    download_speed(f"{megabytes} MB, HTTP", f"http://files.example.com/{file}", repeats)
    download_speed(f"{megabytes} MB, HTTPS", f"https://files.example.com/{file}", repeats)

print(f"\n{'500 open streams':28}{'peak MB':>10}")
memory_under_streams("local", 48)
memory_under_streams("local", 400)
hosted = ["provision", "apply", "--yes", "--restart", "-p", "hosted.yaml"]
subprocess.run(hosted, check=True, capture_output=True)
memory_under_streams("hosted", 48)
memory_under_streams("hosted", 400)
