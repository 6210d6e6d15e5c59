"""`keras-gae zoo`: the pretrained models."""

from keras_gae import zoo


def run(name: str | None) -> None:
    if name is not None:
        print(zoo.card(name), end="")
        return
    width = max(map(len, zoo.names()), default=0)
    for one in zoo.names():
        print(f"{one:{width}}  {zoo.summary(one)}")
