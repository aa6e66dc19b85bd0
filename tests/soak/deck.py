"""Random choice that leaves nothing out."""


class Deck:
    """Deals every card once before any comes again, so that a short run meets each of them."""

    def __init__(self, cards, random):
        self._cards, self._random, self._left = list(cards), random, []

    def draw(self):
        if not self._left:
            self._left = self._random.sample(self._cards, len(self._cards))
        return self._left.pop()
