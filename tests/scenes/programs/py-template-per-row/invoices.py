import functools
import os

import jinja2

SOURCE = "{% for item in items if item > 2 %}<td>{{ item | string | upper }}</td>{% endfor %}{{ customer }}"
ENVIRONMENT = jinja2.Environment(autoescape=True)
compile_template = functools.cache(ENVIRONMENT.from_string) if os.environ.get("FIXED") else ENVIRONMENT.from_string


def render_row(customer: int) -> str:
    return compile_template(SOURCE).render(customer=customer, items=range(5))


def render_page(page: int) -> list[str]:
    return [render_row(page * 50 + row) for row in range(50)]


print(sum(len(render_page(page)) for page in range(30)))
