"""A minimal MCP client on a real `ccb mcp` process, so that tests control every line on the wire."""

import itertools
import json
import queue
import subprocess
import threading


class Client:
    def __init__(self, project, side, slot="default", capabilities=None):
        self.send_tool = "reply" if side == "claude" else "send_message"
        self.child = project.start("mcp", "--as", side, "--slot", slot, stderr=subprocess.DEVNULL, encoding="utf-8")
        self.incoming, self.notifications = queue.SimpleQueue(), []
        self._numbers, self._answers, self._lock = itertools.count(1), {}, threading.Lock()
        self._reader = threading.Thread(target=self._read)
        self._reader.start()
        hello = {"protocolVersion": "2025-06-18", "clientInfo": {"name": "test", "version": "1"}}
        self._hello = self.request("initialize", hello | {"capabilities": capabilities or {}})

    def ready(self):
        self.answer(self._hello)
        self.write({"method": "notifications/initialized"})
        self.tools = {tool["name"]: tool for tool in self.answer(self.request("tools/list", {}))["result"]["tools"]}
        return self

    def write(self, message):
        with self._lock:
            self.child.stdin.write(json.dumps({"jsonrpc": "2.0", **message}) + "\n")
            self.child.stdin.flush()

    def request(self, method, params):
        number = next(self._numbers)
        self._answers[number] = queue.SimpleQueue()
        self.write({"id": number, "method": method, "params": params})
        return number

    def answer(self, number):
        answer = self._answers[number].get(timeout=120)
        if answer is None:
            raise EOFError
        return answer

    def begin(self, tool, **arguments):
        return self.request("tools/call", {"name": tool, "arguments": arguments})

    def result(self, number):
        return json.loads(self.answer(number)["result"]["content"][0]["text"])

    def call(self, tool, **arguments):
        return self.result(self.begin(tool, **arguments))

    def send(self, text):
        return self.call(self.send_tool, text=text)

    def speak(self, turn):
        return self.call(self.send_tool, turn=turn.fields)

    def texts(self, tool="check_messages", **arguments):
        return [message["content"] for message in self.call(tool, **arguments)["messages"]]

    def cancel(self, number):
        self.write({"method": "notifications/cancelled", "params": {"requestId": number}})

    def kill(self):
        self.child.kill()
        self.child.wait()
        self._reader.join()
        self.child.stdout.close()
        try:
            self.child.stdin.close()
        except BrokenPipeError:
            return

    def _read(self):
        for line in self.child.stdout:
            if not line.endswith("\n"):
                break
            message = json.loads(line)
            if "method" not in message:
                self._answers[message["id"]].put(message)
            elif "id" in message:
                self.incoming.put(message)
            else:
                self.notifications.append(message)
        for waiting in list(self._answers.values()):
            waiting.put(None)
