"""Model-labelled rewordings of the demo's documents: words of the source, then a true claim."""

from ontoken.providers import Source

REWORDED = [
    (
        "30 days from delivery",
        "You can send an item back for a full refund up to 30 days after it is delivered.",
    ),
    ("30 days from delivery", "The return window is thirty days, counted from the delivery date."),
    (
        "original packaging",
        "Items need to be unused and still in the original packaging to qualify.",
    ),
    ("within 15 days", "For electronic products the return period is shorter, at 15 days."),
    ("restocking fee", "A 10 percent restocking charge applies to electronics that were opened."),
    ("final sale", "Unfortunately, you can't return clearance goods or gift cards."),
    (
        "Without a receipt",
        "Shoppers with no receipt get store credit, based on the lowest price in the last 90 days.",
    ),
    ("send a photo", "Ask the customer for a photo of the damage within one week."),
    ("ship a replacement", "Replacements are shipped free, and the store covers return postage."),
    (
        "original payment method",
        "Expect the money on the original payment method in 5-7 business days.",
    ),
    ("never expires", "Store credit is immediate and has no expiry date."),
    ("must approve", "Refunds above 200 dollars need a manager's approval."),
    (
        "price drops",
        "Customers can ask for the difference if the price falls within two weeks of buying.",
    ),
    ("marketplace sellers", "Marketplace prices aren't matched."),
    (
        "Standard shipping costs",
        "Standard delivery is $5.95 and arrives in three to five business days.",
    ),
    ("It is free", "Orders of at least $75.00 ship free."),
    (
        "Express shipping",
        "Order by 14:00 and express gets it there the next business day for $14.95.",
    ),
    ("United States and Canada", "Shipping is only available to Canada and the United States."),
    (
        "International parcels",
        "Canadian deliveries need 7–10 business days, with duty paid by the customer.",
    ),
    ("can cancel an order", "Orders may be cancelled while they are still in the warehouse."),
    ("counts as lost", "After ten days with no tracking movement, we treat the package as lost."),
    ("open a claim", "Staff should file a carrier claim and send the goods again."),
    ("lasts 2 years", "Electronics are under warranty for 24 months."),
    ("other gear", "A tent comes with a one-year warranty."),
    ("materials and workmanship", "Water damage and ordinary wear fall outside the warranty."),
    (
        "warranty claim",
        "A claim requires the order number plus a brief description of what is faulty.",
    ),
    ("repair or replace", "The product will be repaired or replaced in 21 days at most."),
    ("Monday to Saturday", "Sunday hours are 11:00 to 17:00."),
    ("closed on 1 January", "The shop closes on December 25th and January 1st."),
    ("discount of 20%", "Once they've worked a month, employees receive 20% off."),
    ("Reorder a product", "When stock drops below five units, it is time to reorder."),
    ("Suppliers deliver", "Supplier deliveries come on Tuesdays and Fridays."),
    ("duty manager", "Unresolved complaints go to the duty manager after 24 hours."),
    (
        "order_id: A1042",
        "Order A1042, a rain jacket for Mei Tanaka, was delivered on December 22, 2026.",
    ),
    ("order_id: A1040", "Grace Okafor paid $289 for a handheld GPS."),
    ("order_id: A1044", "A1044 has shipped but has not arrived yet."),
    (
        "sku: SKU-77-B; item: Solar power bank; category",
        "Yes, we have 14 units of SKU-77-B in stock, in aisle 6.",
    ),
    (
        "sku: SKU-90-E; item: Handheld GPS; category",
        "The handheld GPS is kept in the locked cabinet and costs $289.",
    ),
]


def numbered(passages):
    return [Source(n, p.source, p.text, p.location) for n, p in enumerate(passages, 1)]
