"""Random tables whose right reading is known."""

import random
import re


class Generator:
    """Makes tables in which every word and number is unique, and records which headers each value has."""

    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.numbers = iter(self.chance.sample(range(3000, 99999), 5000))
        self.own = {}

    def word(self):
        return "".join(self.chance.choices("bcdfghjklmnpqrstvwxz", k=8)).title()

    def table(self, *, plain=False):
        pick = self.chance.random
        groups, size = self.chance.randint(1, 3), self.chance.randint(2, 3)
        grouped, signs, sectioned, units = (not plain and pick() < 0.4 for _ in range(4))
        corner = self.word() if plain or pick() < 0.6 else ""
        upper, lower, owners = [""], [corner], []
        repeated = [self.word() for _ in range(size)] if grouped and pick() < 0.5 else None
        for _ in range(groups):
            group = self.word()
            upper += [group] + [None] * (size * (1 + signs) - 1)
            for name in repeated or [self.word() for _ in range(size)]:
                lower += [name, None] if signs else [name]
                owners.append({name, group, "kg"})
        grid = [upper, lower] if grouped else [lower]
        if units and not signs:
            grid.append([""] + ["kg"] * len(owners))
        if pick() < 0.4:
            grid.insert(0, [self.word()] + [""] * (len(lower) - 1))
        for _ in range(self.chance.randint(1, 3)):
            section = self.word()
            if sectioned:
                grid.append([section + ":" * (pick() < 0.5)] + [""] * (len(lower) - 1))
            for _ in range(self.chance.randint(2, 4)):
                grid.append(self.row(corner, section, owners, signs))
        return grid

    def row(self, corner, section, owners, signs):
        row = [name := self.word()]
        self.own[name] = {corner, section}
        for number, names in enumerate(owners):
            value = str(next(self.numbers)) if number == 0 or self.chance.random() < 0.85 else ""
            self.own[value] = names | {section, name}
            row += ["$" * bool(value), value] if signs else [value]
        return row

    def check(self, lines):
        """Returns how many values have a label."""
        self.own.pop("", None)
        assert set(self.own) <= set(re.findall(r"\w+", " ".join(lines)))
        labelled = 0
        for line in lines:
            cells = line.split("\n")[-1].split(" | ")
            sections = {cell for cell in cells[:1] if cell.isalpha() and cell not in self.own}
            for cell in cells:
                label, _, value = cell.rpartition(": ")
                if own := self.own.get(value.lstrip("$")):
                    assert set(re.findall(r"\w+", label)) | sections <= own, line
                    labelled += bool(label)
                else:
                    assert not label, line
        return labelled
