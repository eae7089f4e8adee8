# mypy: allow-subclassing-any
from django.db import models


class Customer(models.Model):
    name = models.TextField(unique=True)


class Order(models.Model):
    customer = models.ForeignKey(Customer, models.CASCADE)
    total = models.IntegerField()


class Item(models.Model):
    order = models.ForeignKey(Order, models.CASCADE)
    price = models.IntegerField()
