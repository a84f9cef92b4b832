<?php
// A shop on plain PHP sessions. No name in it is English, and a login keeps its session id.
session_start();
$path = parse_url($_SERVER['REQUEST_URI'], PHP_URL_PATH);
$_SESSION['znak'] ??= bin2hex(random_bytes(16));

if ($path === '/wejscie' && $_POST) {
    if ($_POST['znak'] === $_SESSION['znak'] && $_POST['tajne'] === "{$_POST['kto']}'s password") {
        $_SESSION['kto'] = $_POST['kto'];
    }
    exit(header('Location: /konto'));
} elseif ($path === '/waluta') {
    $_SESSION['waluta'] = $_GET['na'];
    exit(header('Location: /konto'));
} elseif ($path === '/wyjscie') {
    unset($_SESSION['kto']);
    exit(header('Location: /konto'));
} elseif ($path === '/szukaj') {
    $_SESSION['fraza'] = $_POST['fraza'];
}
?>
<title>Sklep</title>
<nav><?= $_SESSION['kto'] ?? 'gość' ?>, <?= $_SESSION['waluta'] ?? 'PLN' ?></nav>
<main><?= htmlspecialchars($_SERVER['REQUEST_URI']) ?></main>
<?php if ($path === '/wejscie'): ?>
<form method="post"><input type="hidden" name="znak" value="<?= $_SESSION['znak'] ?>"></form>
<?php elseif ($path === '/szukaj' || $path === '/wyniki'): ?>
<p>Wyniki dla: <?= htmlspecialchars($_SESSION['fraza'] ?? '') ?>
<?php endif ?>
