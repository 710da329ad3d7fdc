import os
import time


def add(a=0, b=0):
    return a + b


def who():
    return __user__


def option(name):
    return __opts__.get(name)


def note(word):
    with open(os.path.join(__opts__["notes_dir"], word + ".note"), "w") as file:
        file.write(word)


def hang():
    time.sleep(600)


def die():
    os._exit(3)
