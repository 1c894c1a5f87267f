"""Clients that call as a person, a gateway or nobody. `service` is a client with the service's token."""

from contextlib import closing, contextmanager

from live.serving import Client

FIRST_PASSWORD, PASSWORD = "given at first", "chosen by myself"


def stranger(service):
    client = Client(service.base_url.port)
    del client.headers["Authorization"]
    return client


def sign_in(client, name, password=PASSWORD):
    return client.post("/sign-in", data={"name": name, "password": password})


def add(service, name, role, **more):
    return service.post("/api/accounts", json={"name": name, "role": role, **more})


@contextmanager
def person(service, name, role, **more):
    """With a new account, and a password of their own."""
    add(service, name, role, password=FIRST_PASSWORD, **more).raise_for_status()
    with stranger(service) as client:
        assert sign_in(client, name, FIRST_PASSWORD).status_code == 303
        client.put(
            "/api/me/password", json={"current": FIRST_PASSWORD, "password": PASSWORD}
        ).raise_for_status()
        yield client


def gateway(service, name):
    client = stranger(service)
    client.headers["Authorization"] = f"Bearer {add(service, name, 'gateway').json()['token']}"
    return closing(client)


def trail(client, search=""):
    """The oldest first."""
    return client.get("/api/audit", params={"search": search, "limit": 1000}).raise_for_status().json()[::-1]
