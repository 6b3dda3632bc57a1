from collections import deque


def prepare(server):
    first_turns = deque()

    def delay(_):  # `reply` gets only the last turn, and is called in the same order as this
        first_turns.append(server.requests[-1]["messages"][0]["content"])
        return 0

    def reply(prompt, choice):
        first_turn = "" if choice else first_turns.popleft()
        if "instruction" in prompt:
            return "Is this review good or bad? Reply in one word."
        label = "bad" if "It broke" in prompt else "good"
        return label if "good or bad" in first_turn else "a review"

    server.reply, server.delay = reply, delay
