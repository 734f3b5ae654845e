from nearkin.arrays import Array

def update(
    messages: list[Array], weights: Array, unary: Array, beliefs: Array, labels: Array
) -> float: ...
