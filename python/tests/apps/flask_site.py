"""Flask-WTF forms over Flask's signed cookie. Arguments: a folder and a port."""

import sys

from flask import Flask, flash, redirect, render_template_string, session
from flask_wtf import CSRFProtect, FlaskForm
from wtforms import PasswordField, StringField

app = Flask(__name__)
app.secret_key = "for tests"
CSRFProtect(app)

LAYOUT = """<title>Notes</title><nav>{{ session.get("user", "nobody") }}</nav>
{% for message in get_flashed_messages() %}<p>{{ message }}{% endfor %}<main>{{ text }}</main>
{% if form %}<form method=post>{% for field in form %}{{ field() }}{% endfor %}</form>{% endif %}"""


class Login(FlaskForm):
    name = StringField()
    password = PasswordField()


class Topic(FlaskForm):
    topic = StringField()


@app.route("/login", methods=["GET", "POST"])
def login():
    form = Login()
    if form.validate_on_submit() and form.password.data == f"{form.name.data}'s password":
        session["user"] = form.name.data
        flash("Welcome back")
        return redirect("/notes/1")
    return render_template_string(LAYOUT, form=form, text="Log in")


@app.route("/topic", methods=["GET", "POST"])
def topic():
    form = Topic()
    if form.validate_on_submit():
        session["topic"] = form.topic.data
        return redirect("/notes/1")
    return render_template_string(LAYOUT, form=form, text="Pick a topic")


@app.get("/notes/<int:number>")
def notes(number):
    if "user" not in session:
        return redirect("/login")
    return render_template_string(LAYOUT, text=f"Note {number} about {session.get('topic', 'anything')}")


@app.get("/logout")
def logout():
    session.clear()
    return redirect("/login")


app.run(port=int(sys.argv[2]))
