"""Evaluation of a serialised expression."""

from dataclasses import dataclass, field

from . import registry
from .context import current
from .errors import ServiceError, unimplemented


def evaluate(expression: dict):
    """The value of an expression. Images come back lazy."""
    if not isinstance(expression, dict) or not {"result", "values"} <= expression.keys():
        raise ServiceError("The expression must have a result and values.")
    return _Graph(expression["values"]).value({"valueReference": expression["result"]}, _Scope())


@dataclass
class _Scope:
    """One call of a mapped function: its arguments, and the values that depend on them."""

    arguments: dict = field(default_factory=dict)
    results: dict = field(default_factory=dict)


class _Graph:
    # Loops instead of comprehensions: the stack must hold any chain that the client can send.

    def __init__(self, nodes: dict):
        self._nodes = nodes
        self._results: dict[int, object] = {}
        self._variables: dict[int, frozenset] = {}

    def _resolve(self, node: dict) -> dict:
        while "valueReference" in node:
            if node["valueReference"] not in self._nodes:
                raise ServiceError(f"Unknown value reference: '{node['valueReference']}'.")
            node = self._nodes[node["valueReference"]]
        return node

    def _free_variables(self, node: dict) -> frozenset:
        node = self._resolve(node)
        if id(node) not in self._variables:
            ((kind, content),) = node.items()
            found = set()
            if kind == "argumentReference":
                found = {content}
            elif kind == "functionDefinitionValue":
                found = self._free_variables({"valueReference": content["body"]})
                found -= set(content["argumentNames"])
            else:
                for child in _children(kind, content).values():
                    found |= self._free_variables(child)
            self._variables[id(node)] = frozenset(found)
        return self._variables[id(node)]

    def value(self, node: dict, scope: _Scope):
        node = self._resolve(node)
        ((kind, content),) = node.items()
        if kind == "constantValue":
            return content
        # What does not depend on a mapped function's argument is computed once for all calls.
        varies = scope.arguments and self._free_variables(node)
        results = scope.results if varies else self._results
        if id(node) not in results:
            parts = {}
            for key, child in _children(kind, content).items():
                parts[key] = self.value(child, scope)
            results[id(node)] = self._combine(kind, content, parts, scope)
        return results[id(node)]

    def _combine(self, kind: str, content, parts: dict, scope: _Scope):
        match kind:
            case "functionInvocationValue" if "functionName" in content:
                current().algorithms_used.add(content["functionName"])
                return registry.call(content["functionName"], parts)
            case "functionInvocationValue":
                function = self.value({"valueReference": content["functionReference"]}, scope)
                return function(parts)
            case "arrayValue":
                return list(parts.values())
            case "dictionaryValue":
                return parts
            case "integerValue":
                return int(content)
            case "argumentReference":
                if content not in scope.arguments:
                    raise ServiceError(f"Unknown variable references: [{content}].")
                return scope.arguments[content]
            case "functionDefinitionValue":
                return self._function(content, scope)
        raise unimplemented(f"this {kind} node")

    def _function(self, definition: dict, scope: _Scope):
        def function(*values):
            arguments = dict(zip(definition["argumentNames"], values, strict=True))
            body = {"valueReference": definition["body"]}
            return self.value(body, _Scope(scope.arguments | arguments))

        return function


def _children(kind: str, content) -> dict:
    match kind:
        case "arrayValue":
            return dict(enumerate(content.get("values", [])))
        case "dictionaryValue":
            return content.get("values", {})
        case "functionInvocationValue":
            return content.get("arguments", {})
    return {}
