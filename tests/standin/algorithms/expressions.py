"""The text of Image.expression, turned into calls of the other algorithms."""

import re

from ..errors import ArgumentError, unimplemented
from ..model import Image
from ..registry import algorithm, call

_TOKEN = re.compile(
    r"""(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|\w+|'[^']*'|"[^"]*"|\*\*|&&|\|\||[<>=!]=|\S"""
)
# From the loosest binding to the tightest.
_OPERATORS = (
    {"||": "or"},
    {"&&": "and"},
    {"==": "eq", "!=": "neq"},
    {"<": "lt", "<=": "lte", ">": "gt", ">=": "gte"},
    {"+": "add", "-": "subtract"},
    {"*": "multiply", "/": "divide", "%": "mod"},
)


def _constant(number: float) -> Image:
    return call("Image.constant", {"value": number})


def _apply(name: str, *images: Image) -> Image:
    keys = ("value",) if len(images) == 1 else ("image1", "image2")
    result = call(f"Image.{name}", dict(zip(keys, images, strict=True)))
    # Here, unlike in Image.divide, integers give a whole quotient.
    if name == "divide" and all(x.kind.is_integer for image in images for x in image.layers):
        return call("Image.toInt64", {"value": _apply("floor", result)})
    return result


class _Reader:
    """Evaluates as it parses, which lazy images make cheap."""

    def __init__(self, text: str, images: dict[str, Image], default: str):
        self._text, self._images, self._default = text, images, default
        self._tokens = ["", *_TOKEN.findall(text)[::-1]]

    def _accept(self, *wanted: str) -> str | None:
        return self._tokens.pop() if self._tokens and self._tokens[-1] in wanted else None

    def _expect(self, wanted: str) -> None:
        if self._accept(wanted) is None:
            raise unimplemented(f"the expression '{self._text}'")

    def whole(self) -> Image:
        name = None
        if self._tokens[-2:-1] == ["="]:
            name, _ = self._tokens.pop(), self._tokens.pop()
        image = self._choice()
        self._expect("")
        return call("Image.rename", {"input": image, "names": [name]}) if name else image

    def _choice(self) -> Image:
        test = self._binary(0)
        if not self._accept("?"):
            return test
        chosen = self._choice()
        self._expect(":")
        image = call("Image.where", {"input": self._choice(), "test": test, "value": chosen})
        return call("Image.updateMask", {"image": image, "mask": _apply("eq", test, test)})

    def _binary(self, level: int) -> Image:
        if level == len(_OPERATORS):
            return self._signed()
        image = self._binary(level + 1)
        while sign := self._accept(*_OPERATORS[level]):
            image = _apply(_OPERATORS[level][sign], image, self._binary(level + 1))
        return image

    def _signed(self) -> Image:
        if self._accept("-"):
            return _apply("multiply", self._signed(), _constant(-1))
        if self._accept("!"):
            return _apply("not", self._signed())
        image = self._atom()
        return _apply("pow", image, self._signed()) if self._accept("**") else image

    def _band(self, image: Image, closing: str | None) -> Image:
        token = self._tokens.pop()
        if closing:
            self._expect(closing)
        selector = int(token) if token.isdigit() else token.strip("'\"")
        return call("Image.select", {"input": image, "bandSelectors": [selector]})

    def _atom(self) -> Image:
        token = self._tokens.pop()
        if token == "(":
            image = self._choice()
            self._expect(")")
            return image
        if re.match(r"\.?\d", token):
            image = _constant(float(token))
            return image if token.isdigit() else call("Image.toDouble", {"value": image})
        if self._accept("("):
            if token == "b":
                image = self._images[self._default]
                return image if self._accept(")") else self._band(image, ")")
            arguments = [self._choice()]
            while self._accept(","):
                arguments.append(self._choice())
            self._expect(")")
            return _apply(token, *arguments)
        if token not in self._images:
            raise ArgumentError(f"Unknown variable '{token}' in the expression.")
        if opening := self._accept(".", "["):
            return self._band(self._images[token], "]" if opening == "[" else None)
        return self._images[token]


@algorithm("Image.parseExpression")
def parse_expression(text, default, _names):
    return lambda images: _Reader(text, images, default).whole()
