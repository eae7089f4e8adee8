# mypy: allow-subclassing-any
from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand
from django.db import transaction
from shop.models import Customer, Item, Order


class Command(BaseCommand):
    help = "Places a new customer's order for one item."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")
        parser.add_argument("price", type=int)

    def handle(self, name: str, price: int, **options: Any) -> None:
        # Without the transaction, the order is committed before its item.
        with transaction.atomic():
            customer = Customer.objects.create(name=name)
            order = Order.objects.create(customer=customer, total=price)
            Item.objects.create(order=order, price=price)
