import time


def start(word):
    __runners__["notes.note"](word)
    time.sleep(3600)
