mod banks;
mod containers;
mod damage;
mod support;
mod tables;
