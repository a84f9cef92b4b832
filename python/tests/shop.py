"""A site with sessions, logins and currencies, in the styles that real ones have."""

import secrets
from dataclasses import dataclass, field

from origin import Answer, redirect

PASSWORD = "the-same-password"


@dataclass
class Shop:
    # On the "first" reply, on a "redirect" to the same URL, or only on the "home" page.
    starts_session: str = "first"
    renews_id_at_login: bool = False
    rotates_cookie: bool = False
    # In a "cookie" of its own, or in the "session".
    keeps_currency: str = "cookie"
    sessions: dict = field(default_factory=dict)

    def __call__(self, seen):
        cookies, sid = [], seen.cookies.get("sessionid")
        if self.rotates_cookie:
            cookies.append(f"tick={secrets.token_hex(12)}")
        if sid not in self.sessions:
            sid = self.new_session({"csrf": secrets.token_hex(12)})
            if self.starts_session != "home" or seen.path in ("/", "/login", "/enter", "/currency"):
                cookies.append(f"sessionid={sid}; Path=/")
            if self.starts_session == "redirect":
                return self.dressed(redirect(seen.target, 307), cookies)
        return self.dressed(self.page(seen, sid, cookies), cookies)

    def new_session(self, state):
        sid = secrets.token_hex(16)
        self.sessions[sid] = state
        return sid

    def dressed(self, answer, cookies):
        answer.headers += [("Vary", "Cookie"), *(("Set-Cookie", cookie) for cookie in cookies)]
        return answer

    def page(self, seen, sid, cookies):
        state, fields = self.sessions[sid], seen.fields
        if seen.path == "/login" and seen.method == "GET":
            return Answer(
                f'<form><input type="password" name="password"><input name="csrf" value="{state["csrf"]}"></form>'
            )
        if seen.path == "/login" and (fields["csrf"], fields["password"]) != (state["csrf"], PASSWORD):
            return Answer("refused")
        if seen.path == "/cart/add":
            state["cart"] = fields["item"]
            return redirect("/cart", 303)
        if seen.path == "/cart":
            return Answer(f"holds {state.get('cart')}")
        if seen.path == "/step2":
            cookies.append("inside=1; Path=/")
        if seen.path in ("/login", "/enter", "/verify", "/step2", "/logout"):
            state["user"] = fields.get("user") or fields.get("token", "").removeprefix("secret-of-") or None
            if self.renews_id_at_login:
                cookies[:] = [cookie for cookie in cookies if not cookie.startswith("sessionid")]
                cookies.append(f"sessionid={self.new_session(self.sessions.pop(sid))}; Path=/")
            return redirect("/")
        if seen.path == "/currency":
            if self.keeps_currency == "cookie":
                cookies.append(f"c={fields['to']}; Path=/")
            else:
                state["currency"] = fields["to"]
            return redirect("/")
        currency = seen.cookies.get("c") or state.get("currency", "USD")
        return Answer(f"{seen.path} {fields.get('q', '')} for {state.get('user')} in {currency}")


def log_in(client, origin, user):
    token = client.get(origin("/login")).text.split('value="')[1].split('"')[0]
    return client.post(origin("/login"), f"user={user}&password={PASSWORD}&csrf={token}")


def follow_link(client, origin, user):
    return client.get(origin(f"/enter?token=secret-of-{user}"))
