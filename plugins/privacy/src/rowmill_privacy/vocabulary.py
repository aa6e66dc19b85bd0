"""The English and German words that name rules know. Umlauts are spelt ae, oe and ue."""

from typing import Final


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


PEOPLE: Final = words("""
    person people user customer client employee staff member patient contact student pupil teacher
    guest passenger traveller traveler driver applicant candidate subscriber lead buyer owner holder
    cardholder recipient sender receiver payer payee beneficiary donor volunteer tenant resident
    citizen voter worker manager supervisor doctor physician nurse author reviewer assignee attendee
    participant visitor guardian spouse mother father kin profile borrower policyholder insured
    kunde kundin mitarbeiter mitarbeiterin benutzer nutzer anwender mitglied mitglieder patientin
    kontakt ansprechpartner schueler lehrer gast gaeste fahrer bewerber abonnent kaeufer besitzer
    inhaber eigentuemer empfaenger absender spender mieter bewohner arzt aerzte teilnehmer besucher
    angestellte versicherte personal mandant klient autor bearbeiter sachbearbeiter vorgesetzter
""")
THINGS: Final = words("""
    company organisation organization business shop store branch office warehouse site venue school
    hospital department team group product brand place station airport hotel restaurant bank
    firma firmen unternehmen filiale laden lager standort schule abteilung produkt marke werk
""")
DELIVERY: Final = words("""
    billing shipping delivery mailing invoice bill ship home private residential residence birth
    rechnung liefer lieferung versand wohn privat heim geburt
""")
QUALIFIERS: Final = DELIVERY | words("""
    number no nr num line text value raw full primary secondary main alt alternate alternative work
    office personal business mobile old new previous current other to from cc bcc original
    normalized normalised lower list emergency international formatted latin legal and of
    nummer zeile zusatz alt neu dienstlich geschaeftlich mobil und des der
""")
"""Words that may follow a term without changing its kind: `email_work`, but not `email_subject`."""

NAME: Final = words("name")
GIVEN_NAME: Final = words("firstname givenname forename middlename fname vorname rufname")
FAMILY_NAME: Final = words(
    "lastname surname familyname maidenname lname nachname familienname zuname geburtsname"
)
FULL_NAME: Final = words("realname nickname spitzname klarname")
USER_NAME: Final = words("username screenname login benutzername nutzername anmeldename")
EMAIL: Final = words("email mail emailaddress emailaddr mailaddress emailadresse mailadresse")
PHONE: Final = words("""
    phone telephone tel mobile cellphone fax telefax msisdn landline telefon handy rufnummer mobil
    festnetz durchwahl mobilfunk
""")
ADDRESS: Final = words("address addr adresse anschrift")
STREET: Final = words("street strasse hausnummer hausnr housenumber")
NETWORK: Final = words("""
    ip ipv mac email mail web url wallet memory server host network contract base remote bind
    listen start end proxy
""")
POSTAL_CODE: Final = words("zip zipcode postcode postalcode postal plz postleitzahl")
CITY: Final = words("city town birthplace placeofbirth stadt ort gemeinde")
REGION: Final = words("country state province region county land bundesland kanton nationality")
BIRTH_DATE: Final = words("""
    birthdate birthday dateofbirth dob born bornon bornat birthyear yearofbirth geburtsdatum
    geburtstag geboren geborenam gebdatum gebdat geburtsjahr
""")
IBAN: Final = words("iban bankaccount kontonummer kontonr bankverbindung")
CARD: Final = words("creditcard debitcard cardnumber cardno ccnumber kreditkarte kartennummer")
IP_ADDRESS: Final = words("ip ipaddress ipaddr ipadresse remoteaddr")
NATIONAL_ID: Final = words("""
    ssn socialsecurity nationalid nationalinsurance nino passport taxid taxno taxnumber idcard
    driverlicense driverslicense drivinglicence personalausweis ausweis reisepass passnummer
    steuerid steuernummer steuernr steueridentifikationsnummer sozialversicherung svnummer svnr
    rentenversicherungsnummer versichertennummer krankenversichertennummer fuehrerschein ahv
""")
CREDENTIAL: Final = words("""
    password passwd pwd passwordhash passworddigest passwort passworthash kennwort apikey
    accesstoken refreshtoken authtoken sessiontoken resettoken secret cvv cvc
""")

ALL: Final = frozenset[str]().union(
    *(value for value in list(globals().values()) if isinstance(value, frozenset))
)
