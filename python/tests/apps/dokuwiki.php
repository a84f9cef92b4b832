<?php
// Debian's DokuWiki, with its settings and pages in the folder $WIKI.
define('DOKU_CONF', getenv('WIKI') . '/');
require '/usr/share/dokuwiki/doku.php';
