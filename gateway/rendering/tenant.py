"""What a template sees of the tenant.

Only `tenant.id`, `tenant.name` and `tenant.brand` reach it. Any other use of the name means a parameter, so a
template that takes one called `tenant` is refused without it, and never prints the tenant in its place.
"""

TENANT = "tenant"
TENANT_FIELDS = ("id", "name", "brand")
