from django.db import transaction
from django.http import HttpRequest, JsonResponse
from django.urls import path

from shop.models import Item, Order


def report(request: HttpRequest) -> JsonResponse:
    # Without the transaction, an order can be committed between the two statements.
    with transaction.atomic():
        orders = list(Order.objects.order_by("id").values("customer__name", "total"))
        items = Item.objects.count()
    return JsonResponse({"orders": orders, "items": items})


urlpatterns = [path("report", report)]
